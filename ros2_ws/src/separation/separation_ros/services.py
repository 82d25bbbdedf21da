"""Service servers and clients: Trigger without arguments, SetParametersAtomically with them."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.node import Node
from rclpy.parameter import Parameter, parameter_value_to_python
from std_srvs.srv import Trigger

from separation.core.errors import RequestRejectedError, SeparationError
from separation.trials.topics import EMULATOR_FAULT, JUDGE_TRIAL, ORDER_ARRIVED, START_TRIAL

PARAMETERISED_SERVICES = (START_TRIAL, JUDGE_TRIAL, ORDER_ARRIVED, EMULATOR_FAULT)
CALL_TIMEOUT_S = 5.0


class ServiceTimeoutError(SeparationError):
    """No response within CALL_TIMEOUT_S. The server may still execute the request later."""


def create_service(node: Node, name: str, handler: Callable[..., str]) -> None:
    """Serve `name` with `handler`, which returns the response message.

    A parameterised service passes `handler` its arguments as a mapping. A SeparationError from
    `handler` becomes an unsuccessful response.
    """

    def call_handler(*arguments: Any) -> tuple[bool, str]:
        try:
            return True, handler(*arguments)
        except SeparationError as error:
            return False, str(error)

    def handle_trigger(_: Any, response: Any) -> Any:
        response.success, response.message = call_handler()
        return response

    def handle_parameters(request: Any, response: Any) -> Any:
        arguments = {p.name: parameter_value_to_python(p.value) for p in request.parameters}
        response.result.successful, response.result.reason = call_handler(arguments)
        return response

    node.create_service(
        _get_service_type(name),
        name,
        handle_parameters if name in PARAMETERISED_SERVICES else handle_trigger,
    )


class ServiceCall:
    """A non-blocking request, which is sent as soon as the server is discovered."""

    def __init__(self, client: Any, name: str, arguments: Mapping[str, Any]) -> None:
        self._client, self._name, self._request = client, name, _get_service_type(name).Request()
        if arguments:
            parameters = (Parameter(key, value=value) for key, value in arguments.items())
            self._request.parameters = [parameter.to_parameter_msg() for parameter in parameters]
        self._future: Any = None
        self._deadline_s = time.monotonic() + CALL_TIMEOUT_S

    def poll_response(self) -> str | None:
        """Return the response message, or None while the call is pending.

        Raises RequestRejectedError if the server rejects the request, or ServiceTimeoutError.
        """
        if self._future is None and self._client.service_is_ready():
            self._future = self._client.call_async(self._request)
        if self._future is None or not self._future.done():
            if time.monotonic() < self._deadline_s:
                return None
            raise ServiceTimeoutError(
                f"No response from {self._client.service_name} within {CALL_TIMEOUT_S:g} s. "
                "Check the run and its namespace."
            )
        response = self._future.result()
        if self._name in PARAMETERISED_SERVICES:
            accepted, message = response.result.successful, response.result.reason
        else:
            accepted, message = response.success, response.message
        if not accepted:
            raise RequestRejectedError(message)
        return message


class ServiceClient:
    def __init__(self, node: Node, names: Iterable[str], executor: Any) -> None:
        self._clients: dict[str, Any] = {
            name: node.create_client(_get_service_type(name), name) for name in names
        }
        self._executor = executor

    def begin_call(self, name: str, /, **arguments: Any) -> ServiceCall:
        return ServiceCall(self._clients[name], name, arguments)

    def call_service(self, name: str, /, **arguments: Any) -> str:
        """Call the service `name`, spin the executor until it responds, and return its message."""
        call = self.begin_call(name, **arguments)
        while (response := call.poll_response()) is None:
            self._executor.spin_once(0.01)
        return response


def _get_service_type(name: str) -> Any:
    return SetParametersAtomically if name in PARAMETERISED_SERVICES else Trigger
