#include "http/trip.h"

#include "base/text.h"
#include "base/units.h"

namespace tranche::http {
namespace {

constexpr std::size_t kLongestRefusalBytes = std::size_t{64} * 1024;

class Traveller final : public Receiver {
 public:
  Traveller(Loop& loop, Duration patience, const Sink& sink) : loop_(loop), patience_(patience), sink_(sink) {
    silence_.set(Clock::now() + patience_);
  }

  void on_head(const Head& head) override { trip.head = head; }
  void on_body(std::string_view part) override {
    silence_.set(Clock::now() + patience_);
    const bool refused = sink_ ? trip.head.status != 200 : trip.head.status >= 300;
    if (sink_ && !refused) return sink_(part);
    trip.body.append(part);
    if (refused && trip.body.size() >= kLongestRefusalBytes) loop_.stop();
  }
  void on_done() override { loop_.stop(); }
  void on_failure(const Failure& failure) override {
    trip.failure = failure.cause;
    loop_.stop();
  }

  Trip trip;

 private:
  Loop& loop_;
  const Duration patience_;
  const Sink& sink_;
  Timer silence_{loop_, [this] {
                   trip.timed_out = true;
                   on_failure({true, text("no answer in {}", spell(patience_))});
                 }};
};

}  // namespace

Trip make_trip(Loop& loop, Origin& origin, const Request& request, Duration patience, const Sink& sink) {
  Traveller traveller(loop, patience, sink);
  const auto fetch = origin.fetch(request, traveller);
  loop.run();
  return std::move(traveller.trip);
}

}  // namespace tranche::http
