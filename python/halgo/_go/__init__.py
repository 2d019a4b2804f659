"""The way into Go: its library, handles on its objects, calls of its functions, and the errors that they raise."""
