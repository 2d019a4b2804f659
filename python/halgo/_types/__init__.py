"""Element types and enumerations, which arrays and the language share."""
