"""What the sections of speed.py share."""
