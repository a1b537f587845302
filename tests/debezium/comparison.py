"""Whether a mirror equals its source."""

from tests.debezium.postgres_source import KEYS


def differences(table, source, mirror, format="json"):
    """Each as (key, column, the source's value, the mirror's)."""
    if format == "avro":  # Apicurio's converter sends a column's default in place of NULL, and cannot be told not to
        source = [row | {"note": "none"} if row.get("note", "") is None else row for row in source]
    source, mirror = ({tuple(row[name] for name in KEYS[table]): row for row in rows} for rows in (source, mirror))
    found = [(key, "the row", key in source, key in mirror) for key in source.keys() ^ mirror.keys()]
    for key in source.keys() & mirror.keys():
        for name in source[key].keys() | mirror[key].keys():
            wanted, got = source[key].get(name, "no column"), mirror[key].get(name, "no column")
            if wanted != got:
                found.append((key, name, wanted and wanted[:60], got and got[:60]))
    return found
