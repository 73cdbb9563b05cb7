"""Two processes that write to each other's GPU tensors through CUDA IPC."""

import torch
import torch.multiprocessing
from report import report_torch

TIMEOUT_S = 90


def receive(connection):
    assert connection.poll(TIMEOUT_S), "the other process went quiet"
    return connection.recv()


def child(connection):
    small, large = receive(connection)
    small.mul_(3)
    large.add_(small.sum())
    own = large[:4096] * 2
    torch.cuda.synchronize()
    connection.send(own)
    # The owner of a shared tensor has to outlive its users.
    receive(connection)
    connection.send(own.cpu().tolist())


def main():
    context = torch.multiprocessing.get_context("spawn")
    connection, childs_end = context.Pipe()
    process = context.Process(target=child, args=(childs_end,), daemon=True)
    process.start()
    childs_end.close()

    # PyTorch takes these two from blocks of different sizes.
    small, large = torch.arange(100, device="cuda"), torch.arange(4 << 20, device="cuda")
    expected = large + 3 * small.sum()
    connection.send((small, large))
    borrowed = receive(connection)
    assert torch.equal(large, expected), "the child's writes didn't reach the parent"
    borrowed.add_(1)
    torch.cuda.synchronize()
    del borrowed
    connection.send("written")
    seen_by_child = torch.tensor(receive(connection))
    assert torch.equal(seen_by_child, expected[:4096].cpu() * 2 + 1), "the parent's writes didn't reach the child"
    process.join(TIMEOUT_S)
    assert process.exitcode == 0
    report_torch([small, large, seen_by_child])


if __name__ == "__main__":
    main()
