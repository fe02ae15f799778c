//! Real containers on Linux: images, the shim, pod networking and mounts.
