"""How well the `similar` guard tells titles apart."""
