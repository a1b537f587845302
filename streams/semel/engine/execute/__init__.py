"""Call steps: slots, deadlines, claims and rates."""
