// Two processes that meet on the device after every step, as the ranks of a collective do, and swap a value over CUDA
// IPC. Rank 1 keeps capturing graphs of its steps and replaying them. Prints, as JSON, what both ended with.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "report.cuh"

namespace {

constexpr int kRounds = 10;
constexpr int kBurstsPerRound = 3;
constexpr int kStepsPerBurst = 10;
constexpr uint32_t kSteps = kRounds * kBurstsPerRound * kStepsPerBurst;
constexpr int kBlocks = 4;
constexpr int kThreads = 64;
constexpr uint32_t kValues = kBlocks * kThreads;
constexpr long long kWorkCycles = 1000000;
constexpr uint64_t kMeetingTimeoutNs = 5000000000;

struct Rank {
  uint32_t step;
  // By the step's parity, since the peer may be one step behind.
  uint32_t offers[2];
  uint32_t received;
  uint32_t timed_out;
  uint32_t values[kValues];
};

__device__ uint64_t NowNs() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void Work(Rank* own) {
  const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  Dawdle(kWorkCycles);
  own->values[index] = own->values[index] * 31 + own->received + index;
}

// After one time-out every later meeting is skipped, so a stall can't hold the card for long.
__global__ void Meet(volatile Rank* own, const volatile Rank* peer) {
  if (own->timed_out != 0) return;
  const uint32_t step = own->step + 1;
  own->offers[step % 2] = own->values[step % kValues];
  __threadfence_system();
  own->step = step;
  const uint64_t start_ns = NowNs();
  while (peer->step < step) {
    if (NowNs() - start_ns > kMeetingTimeoutNs) {
      own->timed_out = 1;
      return;
    }
  }
  __threadfence_system();
  own->received = peer->offers[step % 2];
}

// Neither rank returns before the other has called it.
template <typename T>
T Swap(int socket, const T& ours) {
  T theirs{};
  constexpr ssize_t kBytes = sizeof(T);
  if (send(socket, &ours, kBytes, MSG_NOSIGNAL) != kBytes || recv(socket, &theirs, kBytes, MSG_WAITALL) != kBytes) {
    std::fprintf(stderr, "the other rank has gone\n");
    std::exit(1);
  }
  return theirs;
}

void LaunchBurst(Rank* own, const Rank* peer, cudaStream_t stream) {
  for (int step = 0; step < kStepsPerBurst; ++step) {
    Work<<<kBlocks, kThreads, 0, stream>>>(own);
    Meet<<<1, 1, 0, stream>>>(own, peer);
  }
  CHECK(cudaGetLastError());
}

// The capture is made with a burst in flight, while the limit is being applied to it.
void RunRoundWithGraph(Rank* own, const Rank* peer, cudaStream_t stream) {
  LaunchBurst(own, peer, stream);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  LaunchBurst(own, peer, stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int burst = 1; burst < kBurstsPerRound; ++burst) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
}

void RunRound(Rank* own, const Rank* peer, cudaStream_t stream) {
  for (int burst = 0; burst < kBurstsPerRound; ++burst) LaunchBurst(own, peer, stream);
  CHECK(cudaStreamSynchronize(stream));
}

unsigned long long Digest(const Rank& rank) {
  unsigned long long digest = 0;
  for (const uint32_t value : rank.values) digest = digest * 1000003 + value;
  return digest;
}

// Returns the process's exit status.
int RunRank(uint32_t number, int socket) {
  Rank state{};
  state.received = number + 1;
  Rank* own = nullptr;
  CHECK(cudaMalloc(&own, sizeof(Rank)));
  CHECK(cudaMemcpy(own, &state, sizeof(Rank), cudaMemcpyHostToDevice));
  // Loading a kernel at its first launch may wait for the device, where the peer may be waiting for that kernel.
  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, Work));
  CHECK(cudaFuncGetAttributes(&attributes, Meet));
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaDeviceSynchronize());

  cudaIpcMemHandle_t handle{};
  CHECK(cudaIpcGetMemHandle(&handle, own));
  void* peer = nullptr;
  CHECK(cudaIpcOpenMemHandle(&peer, Swap(socket, handle), cudaIpcMemLazyEnablePeerAccess));
  Swap(socket, true);

  const auto start = std::chrono::steady_clock::now();
  const auto run_round = number == 1 ? RunRoundWithGraph : RunRound;
  for (int round = 0; round < kRounds; ++round) run_round(own, static_cast<const Rank*>(peer), stream);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  CHECK(cudaMemcpy(&state, own, sizeof(Rank), cudaMemcpyDeviceToHost));
  CHECK(cudaIpcCloseMemHandle(peer));
  // A rank's memory has to outlive the peer's use of it.
  const Rank peers_state = Swap(socket, state);
  if (state.timed_out != 0 || state.step != kSteps) {
    std::fprintf(stderr, "rank %u waited in vain at step %u of %u\n", number, state.step, kSteps);
    return 1;
  }
  if (number == 0) {
    std::printf(R"({"steps": %u, "digests": ["%llx", "%llx"], "seconds": %.3f})"
                "\n",
                state.step, Digest(state), Digest(peers_state), elapsed.count());
  }
  return 0;
}

}  // namespace

int main() {
  int sockets[2] = {};
  // Before any CUDA call, since a child can't use CUDA once its parent has.
  const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("starting rank 1");
    return 1;
  }
  const uint32_t number = child == 0 ? 1 : 0;
  close(sockets[1 - number]);
  const int status = RunRank(number, sockets[number]);
  if (child == 0) return status;
  int childs_status = 0;
  return waitpid(child, &childs_status, 0) == child && childs_status == 0 ? status : 1;
}
