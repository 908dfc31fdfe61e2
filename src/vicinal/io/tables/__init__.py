"""Tables: `files` reads and writes them, and a `table.Table` gives their columns meaning."""
