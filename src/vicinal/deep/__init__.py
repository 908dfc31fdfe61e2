"""What runs on PyTorch, which is imported only when one of these does its work. All private."""
