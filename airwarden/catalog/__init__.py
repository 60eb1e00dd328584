"""The optional models. Only the model registry imports them, when a setting or a command names one."""
