"""What is a secret, what stands in for one, and how it is kept out of text."""
