"""What a call is made with: the C call path, a target, a context and its hooks."""
