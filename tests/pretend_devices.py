"""GPUs that aren't there: CPU tensors whose storage carries a device's label.

It refuses what torch refuses between devices, and counts the copies that would make the host wait. It sees no kernels
and no memory.
"""

import weakref

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
Tensor = torch.Tensor
TO_HOST = {Tensor.item, Tensor.tolist, Tensor.__bool__, Tensor.__int__, Tensor.__float__, Tensor.__index__}
INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


class PretendDevices(TorchFunctionMode):
    def __init__(self, capability=(9, 0)):
        super().__init__()
        self.capability, self.syncs = capability, 0
        self._labels = weakref.WeakKeyDictionary()

    def place(self, module, device):
        for tensor in (*module.parameters(), *module.buffers()):
            self._labels[tensor.untyped_storage()] = torch.device(device)

    def _device(self, tensor):
        return self._labels.get(tensor.untyped_storage(), CPU)

    def _labelled(self, result, device):
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and device != CPU:
                assert not (device.type == "mps" and tensor.dtype == torch.float64), "Apple's GPU has no float64"
                self._labels[tensor.untyped_storage()] = device
        return result

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            device = self._device(args[0])
            answers = {"device": device, "is_cpu": device == CPU, "is_cuda": device.type == "cuda"}
            attribute = getattr(function.__self__, "__name__", "")
            return answers[attribute] if attribute in answers else function(*args)
        if name == "__set__":
            return function(*args)
        if function in (Tensor.to, Tensor.cpu):
            return self._moved(function, args, kwargs)
        if function in TO_HOST:
            self.syncs += self._device(args[0]) != CPU
        if function in (Tensor.numpy, Tensor.__array__):
            assert self._device(args[0]) == CPU, "numpy can't read a device's memory"

        device = self._common_device(function, args, kwargs)
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            kwargs["device"] = CPU
        if function in (torch.tensor, torch.as_tensor, Tensor.new_tensor) and device != CPU:
            self.syncs += 1
            return self._labelled(function(*args, **kwargs).clone(), device)
        if function is torch.mm and kwargs.pop("out_dtype", None):
            assert args[0].dtype == torch.float16 or self.capability >= (8, 0), "no bfloat16 on this GPU"
            args = [tensor.float() for tensor in args]
        return self._labelled(function(*args, **kwargs), device)

    def _common_device(self, function, args, kwargs):
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, Tensor)]
        if function in INDEXING:  # an index may come from the host, and is then copied over
            home = self._device(args[0])
            for index in args[1] if isinstance(args[1], tuple) else [args[1]]:
                on_host = self._device(index) == CPU if isinstance(index, Tensor) else hasattr(index, "__len__")
                if on_host:
                    self.syncs += home != CPU
                    tensors = [tensor for tensor in tensors if tensor is not index]
        devices = {self._device(tensor) for tensor in tensors if tensor.ndim or self._device(tensor) != CPU}
        assert len(devices) <= 1, f"{function.__name__} mixes {devices}"
        return devices.pop() if devices else CPU

    def _moved(self, function, args, kwargs):
        tensor, source = args[0], self._device(args[0])
        target, dtype = CPU if function is Tensor.cpu else source, tensor.dtype
        for argument in (*args[1:], *kwargs.values()):
            if isinstance(argument, Tensor):
                target, dtype = self._device(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, torch.device | str):
                target = torch.device(argument)
        self.syncs += target != source and CPU in (source, target)
        return self._labelled(tensor.to(dtype, copy=target != source), target)
