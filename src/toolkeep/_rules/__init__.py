"""Path, command and address rules: pure decisions that touch nothing."""
