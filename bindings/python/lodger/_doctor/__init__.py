"""Why the native library does not load. Nothing here needs it to."""
