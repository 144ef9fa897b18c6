"""From a request to a batch: decode, corrupt, JPEG, prepare and stack, in loader processes."""
