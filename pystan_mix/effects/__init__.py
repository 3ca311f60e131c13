"""What the inputs do to any posterior's predictions."""
