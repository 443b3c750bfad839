"""The network, its head and losses, and the devices that they run on."""
