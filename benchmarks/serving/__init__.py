"""How a server holds up under overload, reloads, shutdown and heavy callers."""
