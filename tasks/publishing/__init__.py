"""Writing, amending, archiving and mailing bulletins and observed alerts; replays and rehearsals."""
