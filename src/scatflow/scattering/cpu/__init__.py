"""The cascade's primitives on the CPU: Fourier transforms fused with filter and modulus."""
