"""Three workers under seeded random faults, judged by what their receivers hold in the end."""
