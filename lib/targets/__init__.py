"""What each ROCm runtime expects of a solution and of a library. Only this package names a ROCm version."""
