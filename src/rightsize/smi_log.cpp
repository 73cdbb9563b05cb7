// The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, also as a spreadsheet saves it again.
#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "formats/csv.h"
#include "rightsize/files.h"
#include "rightsize/smi_header.h"

namespace tranche::rightsize {
namespace {

using Column = SmiHeader::Column;

constexpr std::size_t kMostUndatedRows = 2'000'000;
constexpr std::size_t kLongestRow = 1 << 20;
constexpr std::size_t kLongestName = 512;
constexpr std::array<Quantity::Kind, Column::kColumns - Column::kUsed> kKinds{
    Quantity::kMemory,      Quantity::kMemory,  Quantity::kFreeMemory,
    Quantity::kTotalMemory, Quantity::kCompute, Quantity::kBandwidth};

struct Row {
  Collector::Id series = 0;
  Moment moment;
  std::array<std::optional<float>, kKinds.size()> readings;
};

bool is_summary(const std::string& cell) {
  if (cell.empty() || cell.size() > 12 || std::isalpha(static_cast<unsigned char>(cell.front())) == 0) return false;
  constexpr std::string_view kWords = " total totals total: grand total sum average mean max min ";
  return kWords.find(" " + lower(cell) + " ") != std::string_view::npos;
}

class SmiReader {
 public:
  SmiReader(Input& input, std::string host, const FileOptions& options, Collector& collector)
      : input_(input),
        host_(std::move(host)),
        collector_(collector),
        untimed_(input, options, collector),
        order_(options.date_order) {}

  void read() {
    while (const auto line = input_.line()) {
      const std::uint64_t number = input_.line_number();
      try {
        take_line(*line);
      } catch (const Error& error) {
        fail(error.code(), "{}:{}: {}", input_.name(), number, error.what());
      }
    }
    if (!header_) {
      fail(Code::kInvalid,
           "{} is not a query result, a scrape, or a log of nvidia-smi with a header that names memory.used or "
           "utilization.gpu; make one with `nvidia-smi --query-gpu=timestamp,uuid,name,memory.total,memory.used,"
           "utilization.gpu --format=csv -l 10`",
           input_.name());
    }
    if (!undated_.empty()) fail(Code::kInvalid, "{}: {}", input_.name(), ambiguous_date());
    if (fractions_ && !above_one_) {
      fail(Code::kInvalid,
           "{}: utilization.gpu has only fractions up to 1, as when a spreadsheet drops the % sign; format the column "
           "as a percentage",
           input_.name());
    }
    if (rows_ == 0) collector_.note(text("{} has a header, but no rows", input_.name()));
    if (skipped_ > 0) {
      collector_.note(text("{}: skipped lines that are not rows of readings: {}, the first at line {}", input_.name(),
                           skipped_, first_skipped_));
    }
  }

 private:
  void take_line(std::string_view line) {
    // A report may have tables among other text, which headings set apart.
    if (trim(line).starts_with("# ") || trim(line).starts_with("##")) {
      among_text_ = true;
      return;
    }
    if (!header_ || may_be_header(line)) {
      std::optional<SmiHeader> header = SmiHeader::from(line);
      if (header && !(among_text_ && header->width < 3)) {
        header_ = std::move(header);
        among_text_ = in_other_table_ = false;
        return;
      }
      if (!header_) return;
    }
    formats::CsvReader reader(line, header_->delimiter);
    if (!reader.next()) return;
    std::string joined;
    while (reader.quote_is_open() && !among_text_) {
      if (joined.empty()) joined = line;
      const auto more = input_.line();
      if (!more || joined.size() > kLongestRow) fail(Code::kInvalid, "a quote is never closed");
      joined.append("\n").append(*more);
      if (more->find('"') == std::string_view::npos) continue;
      reader = formats::CsvReader(joined, header_->delimiter);
      reader.next();
    }
    cells_ = &reader.cells();
    in_other_table_ = in_other_table_ || (among_text_ && lower(cell(Column::kTime)) == "timestamp");
    if (!in_other_table_ && is_row()) {
      take_row();
    } else if (skipped_++ == 0) {
      first_skipped_ = input_.line_number();
    }
    cells_ = nullptr;
  }

  // Logs that were joined, or restarted, repeat it. This is much cheaper than finding out.
  static bool may_be_header(std::string_view line) {
    for (const std::string_view word : {"used", "Used", "USED", "tili", "TILI"}) {
      if (line.find(word) != std::string_view::npos) return true;
    }
    return false;
  }

  std::string_view cell(Column column) const {
    const auto& place = header_->places.at(column);
    return place && place->cell < cells_->size() ? std::string_view((*cells_)[place->cell]) : "";
  }

  std::string name_in(Column column) const {
    if (cell(column).size() > kLongestName)
      fail(Code::kInvalid, "{} is over {} bytes", quote(cell(column)), kLongestName);
    std::string name = is_missing(cell(column)) ? "" : plain_spaces(cell(column));
    if (column == Column::kIndex || column == Column::kPid)
      name = name.substr(0, name.find_first_of(".,"));  // as in 0.0
    return name;
  }

  // People write a label with a capital, and a host named "max" without one.
  bool has_summary_label() const {
    const std::string_view host = header_->has(Column::kTime) ? cell(Column::kHost) : "";
    return std::ranges::any_of(
        *cells_, [&](const std::string& each) { return is_summary(each) && (each != host || each != lower(each)); });
  }

  // Not nvidia-smi's messages, a row of units or totals, or a line that was cut short.
  bool is_row() const {
    const std::vector<std::string>& cells = *cells_;
    if (among_text_) {
      const Moment moment = parse_moment(cell(Column::kTime));
      return cells.size() == header_->width && (!header_->has(Column::kTime) || moment.day_first || moment.month_first);
    }
    if ((cells.size() == 1 && header_->width > 1) || has_summary_label()) return false;
    if (header_->has(Column::kTime) && cell(Column::kTime).find_first_of("0123456789") == std::string_view::npos)
      return false;
    const auto has_digit = [](const std::string& each) {
      return each.find_first_of("0123456789") != std::string::npos;
    };
    if (!std::ranges::any_of(cells, has_digit)) return false;
    for (const Column column : {Column::kIndex, Column::kUuid, Column::kBus}) {
      if (header_->has(column) && header_->places.at(column)->cell >= cells.size()) return false;
    }
    if (cells.size() > header_->width) {
      fail(Code::kInvalid, "this row has {} cells, and the header {}; quote any value that has a {} in it",
           cells.size(), header_->width, quote(std::string(1, header_->delimiter)));
    }
    return true;
  }

  Collector::Id series() {
    sizing::Card card{name_in(Column::kUuid), name_in(Column::kHost), name_in(Column::kIndex), name_in(Column::kModel)};
    if (card.node.empty()) card.node = host_;
    if (card.id.empty()) {
      if (card.index.empty())
        card.index = name_in(Column::kBus).empty() ? name_in(Column::kSerial) : name_in(Column::kBus);
      if (card.index.empty()) card.index = "0";
      card.id = card.name();
    }
    sizing::Series holder{.exact = header_->has(Column::kProcessMemory)};
    if (holder.exact) {
      const std::string path = name_in(Column::kProcess);
      holder.workload = path.substr(path.find_last_of("/\\") + 1);
      if (holder.workload.empty()) holder.workload = "process " + name_in(Column::kPid);
      holder.member = text("{}[{}]", holder.workload, name_in(Column::kPid));
      if (!card.node.empty()) holder.member = card.node + "/" + holder.member;
    }
    return collector_.series(card, std::move(holder));
  }

  std::optional<float> reading(Column column) {
    if (is_missing(cell(column))) return std::nullopt;
    const SmiHeader::Place& place = *header_->places.at(column);
    const bool is_share = column == Column::kCompute || column == Column::kBandwidth;
    const char decimal_mark = header_->delimiter == ',' ? '.' : header_->delimiter == ';' ? ',' : '\0';
    try {
      const Amount amount = parse_amount(cell(column), !is_share && mib_in(place.unit).value_or(1) <= 1, decimal_mark);
      const std::string& unit = amount.unit.empty() && !is_share ? place.unit : amount.unit;
      const std::optional<double> factor = unit.empty() || (is_share && unit == "%") ? 1
                                           : is_share                                ? std::nullopt
                                                                                     : mib_in(unit);
      if (!factor) fail(Code::kInvalid, "{} is not a unit of {}", quote(unit), is_share ? "utilization" : "memory");
      if (column == Column::kCompute) {
        fractions_ = fractions_ || (amount.number > 0 && amount.number < 1);
        above_one_ = above_one_ || (amount.number > 1 && amount.number <= 100) || !unit.empty();
      }
      return static_cast<float>(std::clamp(amount.number * *factor, -1e30, 1e30));
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", printable(place.name), error.what());
    }
  }

  void take_row() {
    Row row{series()};
    for (std::size_t i = 0; i < row.readings.size(); ++i)
      row.readings.at(i) = reading(static_cast<Column>(Column::kUsed + i));
    if (const auto& total = row.readings[Column::kTotal - Column::kUsed]; total && row.readings[0] > total)
      row.readings[0] = sizing::kUnknown;
    ++rows_;
    if (!header_->has(Column::kTime)) return add(row, untimed_.next(row.series));

    const auto& [day_first, month_first] = row.moment = parse_moment(cell(Column::kTime));
    if (!day_first && !month_first) {
      fail(Code::kInvalid,
           "{} is not a date and a time; in a spreadsheet, give the column the format yyyy-mm-dd hh:mm:ss",
           quote(cell(Column::kTime)));
    }
    check_identity(day_first.value_or(month_first.value_or(0)));
    if (!order_ && !(day_first && month_first)) {
      order_ = day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
      for (const Row& earlier : std::exchange(undated_, {})) add_dated(earlier);
    }
    if (order_ || day_first == month_first) return add_dated(row);
    // A later day of the month may yet tell.
    if (undated_.empty()) first_undated_ = cell(Column::kTime);
    if (undated_.size() == kMostUndatedRows) fail(Code::kInvalid, "{}", ambiguous_date());
    undated_.push_back(row);
  }

  std::string ambiguous_date() const {
    return text("{} may have the day or the month first; pass --date-order dmy or --date-order mdy",
                quote(first_undated_));
  }

  // nvidia-smi reads its GPUs within milliseconds of each other.
  void check_identity(double seconds) {
    constexpr double kSameRound = 0.05;
    const bool named = header_->has(Column::kIndex) || header_->has(Column::kUuid) || header_->has(Column::kBus) ||
                       header_->has(Column::kSerial);
    if (!named && !header_->has(Column::kProcessMemory) && !header_->has(Column::kHost) &&
        std::abs(seconds - last_seconds_) < kSameRound) {
      fail(Code::kInvalid,
           "two rows have the same time, and no column tells GPUs apart; add index or uuid to --query-gpu");
    }
    last_seconds_ = seconds;
  }

  void add_dated(const Row& row) {
    const std::optional<double> seconds =
        order_ == DateOrder::kDayFirst ? row.moment.day_first : row.moment.month_first;
    if (!seconds)
      fail(Code::kInvalid, "this date is not in the order {}, which --date-order or an earlier row set",
           model::word(*order_));
    add(row, *seconds);
  }

  void add(const Row& row, double seconds) {
    collector_.saw(row.series, seconds);
    for (std::size_t i = 0; i < kKinds.size(); ++i) {
      if (row.readings.at(i)) collector_.add(row.series, {kKinds.at(i)}, seconds, *row.readings.at(i));
    }
  }

  Input& input_;
  const std::string host_;
  Collector& collector_;
  Untimed untimed_;
  std::optional<DateOrder> order_;
  std::optional<SmiHeader> header_;
  const std::vector<std::string>* cells_ = nullptr;
  bool among_text_ = false, in_other_table_ = false;
  bool fractions_ = false, above_one_ = false;
  std::vector<Row> undated_;
  std::string first_undated_;
  double last_seconds_ = -1;
  std::uint64_t rows_ = 0, skipped_ = 0, first_skipped_ = 0;
};

}  // namespace

void read_smi_log(Input& input, const std::string& host, const FileOptions& options, Collector& collector) {
  SmiReader(input, host, options, collector).read();
}

}  // namespace tranche::rightsize
