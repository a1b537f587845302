"""Pure rules: keys, expressions, statuses and transitions. No I/O, no clock, no Faust."""
