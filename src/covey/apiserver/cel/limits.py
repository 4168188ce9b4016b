"""What the expressions of one check may use together."""

CPU_SECONDS = 2
MEMORY_BYTES = 512 << 20
