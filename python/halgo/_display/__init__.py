"""What notebooks show. Nothing here is imported until something is shown, and none of it needs IPython."""
