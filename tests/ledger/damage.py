"""What a bad disk does."""


def damage_block(directory, key):
    """Overwrite the data blocks that hold `key`, and no index. RocksDB still opens the copy."""
    ending = key[-8:]  # A block leaves out what a key shares with the one before it.
    [table] = [path for path in directory.glob("*.sst") if ending in path.read_bytes()]
    table.write_bytes(table.read_bytes().replace(ending, b"\xa5" * 8))
