"""What is done to a frame before and after a network, as functions of [1, 1, x, y, z] tensors.

All of it is TorchScript, so an export runs the very code that `denoise` does. ONNX takes no
lists that grow, so loops run over tuples, and sizes are rounded as tensors. Much is done in place,
because each copy of a total-body scan takes 500 MB.
"""
