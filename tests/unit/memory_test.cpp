#include "policy/memory/rulings.h"
#include "policy/queue.h"
#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche::policy::memory {
namespace {

using model::Priority;

constexpr Clock::time_point kNow{1h};
constexpr Duration kTurn = 5s;

// Sizes are in GiB, on one card of 32.
Holder holding(const std::string& name, unsigned request, unsigned limit, unsigned held,
               Priority priority = Priority::kStandard) {
  return {name, priority, {{0, request * kGiB, limit * kGiB, held * kGiB}}};
}

Holder asking(Holder holder, unsigned gib, bool fixed = false) {
  holder.ask = {0, gib * kGiB, fixed};
  return holder;
}

Holder engine(const std::string& name, unsigned gib, std::optional<Duration> idle_for = {}, Duration awake_for = 1min) {
  Holder holder = holding(name, gib, gib, gib);
  holder.sleeps = holder.serves = true;
  holder.awake_since = kNow - awake_for;
  if (idle_for) holder.idle_since = kNow - *idle_for;
  return holder;
}

Holder wanted(Holder holder, Duration waited = 0s, Wish::Kind kind = Wish::Kind::kRequests) {
  holder.presence = Presence::kAway;
  holder.gpus[0].moved_bytes = std::exchange(holder.gpus[0].held_bytes, 0);
  holder.wish = {kind, kNow - waited};
  return holder;
}

struct Case {
  Case(std::vector<Holder> all, unsigned host_gib = 100, std::optional<Vacancy> vacancy = {})
      : holders(std::move(all)) {
    const std::uint64_t host_room = back_loans(holders, host_gib * kGiB);
    rulings = rule({{{0, {32 * kGiB, 32 * kGiB}}}, holders, host_room, std::move(vacancy), kTurn}, kNow).holders;
  }
  Answer answer() const { return rulings.front().answer; }
  std::string victims() const {
    std::string names;
    for (std::size_t i = 0; i < holders.size(); ++i) names += rulings[i].leaves_for ? holders[i].name : "";
    return names;
  }

  std::vector<Holder> holders;
  std::vector<Ruling> rulings;
};

TEST(Memory, NobodyAsksWhileAllLimitsFit) {
  for (const Ruling& ruling : Case({holding("a", 4, 16, 9), holding("b", 16, 16, 1)}).rulings)
    EXPECT_FALSE(ruling.allowances[0]);
  const Case tight({holding("a", 4, 17, 2), holding("b", 16, 16, 1)});
  EXPECT_EQ(tight.rulings[0].allowances[0], 4 * kGiB);
  EXPECT_EQ(tight.rulings[1].allowances[0], 16 * kGiB);
}

TEST(Memory, WhatOwnersLeaveUnusedIsLentButNobodyIsSuspendedForALoan) {
  EXPECT_EQ(Case({asking(holding("a", 4, 32, 4), 20), holding("b", 28, 28, 8)}).answer(), Answer::kGranted);
  const Case full({asking(holding("a", 4, 32, 4), 21), engine("b", 8, 1h)});
  EXPECT_EQ(full.answer(), Answer::kRefused);
  EXPECT_EQ(full.victims(), "");
}

TEST(Memory, WhatCouldNotBeTakenBackIsLentOnlyFromWhatNobodyIsPromised) {
  const Holder owner = holding("b", 20, 20, 0);
  for (const auto& [gib, answer] : {std::pair(8U, Answer::kGranted), std::pair(13U, Answer::kRefused)}) {
    EXPECT_EQ(Case({asking(holding("managed", 4, 32, 0), gib, true), owner}).answer(), answer);
    EXPECT_EQ(Case({asking(holding("too large for the host", 4, 32, 0), gib), owner}, 7).answer(), answer);
  }
}

TEST(Memory, TheIdleGoFirstAndThenBorrowersFromTheLowestPriority) {
  const auto victims_for = [](unsigned gib) {
    return Case({asking(holding("o", 20, 20, 0), gib), holding("l", 1, 9, 8, Priority::kLatency), holding("s", 1, 9, 8),
                 holding("b", 1, 9, 8, Priority::kBatch), engine("i", 4, 1s), holding("w", 4, 4, 4)})
        .victims();
  };
  EXPECT_EQ(victims_for(4), "i");
  EXPECT_EQ(victims_for(5), "b");
  EXPECT_EQ(victims_for(12), "bi");
  EXPECT_EQ(victims_for(20), "sbi");
}

TEST(Memory, ABorrowerThatKeepsAskingForMoreIsSuspendedAllTheSame) {
  const Case greedy({asking(holding("o", 20, 20, 0), 20), asking(holding("b", 1, 32, 20), 12)});
  EXPECT_EQ(greedy.victims(), "b");
  EXPECT_EQ(greedy.rulings[1].answer, Answer::kRefused);
}

TEST(Memory, AnOwnerGetsAllLoansBackEvenIfOutsidersLeaveItShort) {
  const Holder owner = asking(holding("o", 20, 20, 0), 20);
  const Holder outsider = holding("x", 13, 13, 13);
  const Case before({owner, outsider, holding("b", 1, 9, 8)});
  EXPECT_EQ(before.victims(), "b");
  EXPECT_EQ(before.answer(), Answer::kSoon);
  EXPECT_EQ(Case({owner, outsider, wanted(holding("b", 1, 9, 8))}).answer(), Answer::kOverdrawn);

  Holder ending = holding("e", 1, 20, 20);
  ending.suspendable = false;
  EXPECT_EQ(Case({owner, ending, holding("b", 1, 9, 2)}).victims(), "");
}

TEST(Memory, ASpareReplicaTakesThePlaceOnlyOfOneThatHasBeenIdleForATurn) {
  const Holder spare = wanted(engine("w", 20), 1h, Wish::Kind::kSpare);
  EXPECT_EQ(Case({spare, engine("a", 20, kTurn - 1ms)}).victims(), "");
  EXPECT_EQ(Case({spare, engine("a", 20, kTurn)}).victims(), "a");
  EXPECT_EQ(Case({wanted(engine("w", 20), 0s, Wish::Kind::kStart), engine("a", 20, 1s)}).victims(), "a");
}

TEST(Memory, AWakeTakesThePlaceOfTheLongestIdleAndNeverOfAnOwner) {
  Holder owner = holding("o", 8, 8, 0);
  owner.idle_since = kNow - 1h;
  EXPECT_EQ(Case({wanted(engine("w", 8)), owner, engine("a", 8, 1s), engine("b", 8, 9s), engine("c", 8)}).victims(),
            "b");
  const Case stranded({wanted(engine("w", 26), 1h), owner});
  EXPECT_EQ(stranded.answer(), Answer::kStranded);
  EXPECT_THAT(stranded.rulings[0].reason, HasSubstr("GPU 0 is 2 GiB short"));
  EXPECT_THAT(Case({wanted(engine("w", 20)), engine("a", 20, 1h)}, 19).rulings[0].reason, HasSubstr("suspendBudget"));
}

TEST(Memory, ACopyThatWasKeptNeedsNoMoreRoomOnTheHost) {
  Holder sleeper = engine("a", 20, 1h);
  sleeper.spare_copy_bytes = 19 * kGiB;
  EXPECT_EQ(Case({wanted(engine("w", 20)), sleeper}, 1).victims(), "a");
  EXPECT_EQ(Case({wanted(engine("w", 20)), sleeper}, 0).victims(), "");
}

TEST(Memory, ABusyModelGivesWayOnlyToRequestsThatHaveWaitedATurnAfterOneOfItsOwn) {
  EXPECT_EQ(Case({wanted(engine("w", 20), kTurn), engine("a", 20, {}, kTurn)}).victims(), "a");
  EXPECT_EQ(Case({wanted(engine("w", 20), kTurn - 1ms), engine("a", 20)}).victims(), "");
  EXPECT_EQ(Case({wanted(engine("w", 20), 1h), engine("a", 20, {}, kTurn - 1ms)}).victims(), "");
  EXPECT_EQ(Case({wanted(engine("w", 20), 1h, Wish::Kind::kSpare), engine("a", 20)}).victims(), "");
  Holder urgent = engine("a", 20);
  urgent.priority = Priority::kLatency;
  EXPECT_EQ(Case({wanted(engine("w", 20), 1h), urgent}).victims(), "");
}

TEST(Memory, ALargeModelThatHasWaitedIsNotOvertakenBySmallOnes) {
  const Case queue({wanted(engine("small", 8)), wanted(engine("large", 30), kTurn), engine("a", 8, {}, 1s)});
  EXPECT_THAT(queue.rulings[0].reason, HasSubstr("\"large\" is ahead"));
}

TEST(Memory, TheQueueAsksForAVacancyOnlyWhereSleepWouldAdmitItsFirst) {
  Books books = books_of(1);
  books.cards[0].residents = {{.name = "idle", .limit_bytes = 6 * kGiB, .reserved_asleep_bytes = kGiB},
                              {.limit_bytes = 6 * kGiB}};
  EXPECT_FALSE(serve_queue({pending("large", 9), pending("small", 5)}, books).vacancy);
  const std::uint64_t most = serve_queue({pending("small", 5)}, books).vacancy.value().most_promised_bytes.at(0);
  EXPECT_EQ(most, 7 * kGiB + books.cards[0].unreserved_bytes());
  EXPECT_EQ(Case({engine("a", 6, 1s), engine("b", 6)}, 100, Vacancy{"small", {{0, most}}}).victims(), "a");
}

// Programs take all that they are allowed at any moment, and suspends and wakes take a few steps.
RC_GTEST_PROP(Memory, TheCardIsNeverOverdrawnAndOwnersAreAlwaysServed, ()) {
  const auto draw = [](unsigned least, unsigned most) {
    return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
  };
  std::vector<Holder> holders;
  for (unsigned promised = 0, count = draw(2, 7); holders.size() < count;) {
    const unsigned request = draw(1, 16);
    Holder holder =
        holding("", request, draw(0, 1) == 0 ? request : draw(request, 32), 0, model::kPriorities.at(draw(0, 2)));
    holder.sleeps = holder.serves = draw(0, 1) == 0;
    holders.push_back((promised += request) > 32 ? wanted(holder) : holder);
  }
  for (unsigned step = 0; step < 40; ++step) {
    const std::vector<Ruling> rulings = Case(holders, 1000).rulings;
    std::uint64_t allowed = 0;
    std::uint64_t promised = 0;
    for (std::size_t i = 0; i < holders.size(); ++i) {
      Holder& holder = holders[i];
      Holding& part = holder.gpus[0];
      const Answer answer = rulings[i].answer;
      if (holder.ask && part.whole_bytes() + holder.ask->bytes <= part.request_bytes) {
        RC_ASSERT(answer == Answer::kGranted || answer == Answer::kSoon);
      }
      if (rulings[i].leaves_for) {
        RC_ASSERT(holder.sleeps || holder.borrows());
        holder.presence = Presence::kLeaving;
      }
      if (holder.wish && answer == Answer::kGranted) {
        holder.wish.reset();
        holder.presence = Presence::kAwake;
        part.held_bytes = std::exchange(part.moved_bytes, 0);
      }
      if (holder.presence == Presence::kAway) continue;
      const std::uint64_t allowance = rulings[i].allowances[0].value_or(part.limit_bytes);
      RC_ASSERT(allowance >= part.held_bytes + (holder.ask && answer == Answer::kGranted ? holder.ask->bytes : 0));
      allowed += allowance;
      promised += part.request_bytes;

      if (holder.ask && answer == Answer::kSoon) continue;
      holder.ask.reset();
      part.held_bytes = draw(0, 3) == 0 ? part.held_bytes / 2 : allowance;
      holder.idle_since = draw(0, 2) == 0 ? std::optional(kNow) : std::nullopt;
      if (holder.presence == Presence::kLeaving && draw(0, 1) == 0) {
        holder = wanted(holder, draw(0, 1) * kTurn);
      } else if (const unsigned gib = draw(1, 8); part.held_bytes + gib * kGiB <= part.limit_bytes) {
        holder = asking(holder, gib);
      }
    }
    RC_ASSERT(allowed <= 32 * kGiB);
    RC_ASSERT(promised <= 32 * kGiB);
  }
}

}  // namespace
}  // namespace tranche::policy::memory
