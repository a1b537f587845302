"""Find events by a key or by a lane, whether they are open or finished."""
