"""What the calls of CUDA's and HIP's runtimes are called. The expressions suit both `re` and RE2."""

_API = r"^(?:cuda|cu|hip)\w*?"

# A stream is told to wait for an event.
EVENT_WAIT = _API + "StreamWaitEvent"
GRAPH_LAUNCH = r"^(?:cuda|cu|hip)GraphLaunch"
KERNEL_LAUNCH = _API + "Launch(?:Cooperative)?Kernel"
BEGIN_CAPTURE, END_CAPTURE = _API + "StreamBeginCapture", _API + "StreamEndCapture"
# The host waits for the device.
SYNCHRONISE = _API + "(?:Device|Stream|Event|Ctx|Thread)Synchronize"
COPY, FILL = r"^(?:cuda|cu|hip)Memcpy", r"^(?:cuda|cu|hip)Memset"
DEVICE_SYNC = _API + "(?:Device|Ctx|Thread)Synchronize"
