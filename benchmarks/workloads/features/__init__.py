"""Each feature at its usual size and at ten times that, through each interface that offers it."""
