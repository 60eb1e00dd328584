"""Qamar et al.: a CNN, an LSTM and their hybrid, for hourly PM2.5 and for three classes of day."""
