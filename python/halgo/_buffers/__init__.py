"""Arrays: their geometry and memory, `Buffer`, and the frameworks that own them."""
