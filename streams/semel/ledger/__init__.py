"""What a partition remembers: the stored formats, RocksDB and expiry."""
