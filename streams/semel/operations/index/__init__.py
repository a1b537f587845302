"""An index of the audit topic: where the records of each key and lane are."""
