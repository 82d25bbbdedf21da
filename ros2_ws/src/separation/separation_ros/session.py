"""Standalone nodes for code outside a run's node processes: drivers, the console and the viewer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from separation.ros.node import BaseNode


@contextmanager
def open_standalone_node(
    name: str, namespace: str = "/"
) -> Iterator[tuple[BaseNode, SingleThreadedExecutor]]:
    """Yield a node and its executor in a private rclpy context, without signal handlers."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as stack:
        stack.callback(context.shutdown)
        node = BaseNode(name, namespace=namespace, context=context)
        stack.callback(node.destroy_node)
        executor = SingleThreadedExecutor(context=context)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        yield node, executor
