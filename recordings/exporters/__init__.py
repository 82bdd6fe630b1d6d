"""Writers of other formats. Each streams into a draft that `files.whole_file` publishes."""
