"""Steps that have no effect of their own, and stop an event by what came before it in its lane."""
