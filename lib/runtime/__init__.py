"""The runtime's choice of a kernel, worked out without a GPU.

Each rule names the C++ that it follows. The headers are in `Tensile/Source/lib/include/Tensile`, both in Tensile and
in hipBLASLt's `tensilelite`. Rules marked "rocm-libraries" are only in that repository, whose headers are in
`projects/hipblaslt/tensilelite/include/Tensile`.
"""
