"""How fast linkwell is, beside other tools and other commits."""
