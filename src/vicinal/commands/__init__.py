"""What the commands of all kinds of model share. Each kind has its own `commands` module."""
