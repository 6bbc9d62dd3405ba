"""What the processes of `runbus` share: starting a child, watching it, and its exit."""
