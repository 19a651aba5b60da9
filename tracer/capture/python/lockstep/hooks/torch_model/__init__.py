"""What a PyTorch model tells about its calls: the step, FSDP's module and the parameters in DDP's bucket.

Nothing here is stored in the program's own objects, so they are copied and pickled as in an untraced run.
"""
