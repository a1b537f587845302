"""A user's function inside a transaction of semel's."""
