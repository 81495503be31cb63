// The index of a sharded file: {"weight_map": {"key": "name of its shard", ...}, ...}.
#include "io/outcome.hpp"

#ifdef WEFT_HAS_JSON
#include <nlohmann/json.hpp>
#endif

namespace weft::detail::files {
namespace {

using Add = void (*)(void* state, const char* key, Index key_size, const char* shard);

#ifdef WEFT_HAS_JSON

// It builds no tree, so memory does not depend on what else the index holds.
class IndexReader : public nlohmann::json::json_sax_t {
 public:
  IndexReader(void* state, Add add) : state_(state), add_(add) {}

  Outcome outcome() const {
    if (outcome_.code != ErrorCode::ok || has_map_) return outcome_;
    return refusal(ErrorCode::bad_format, "it is not the index of a sharded file: it has no \"weight_map\"");
  }

  bool key(string_t& name) override {
    if (depth_ == 1) in_map_ = name == "weight_map";
    key_ = name;
    return true;
  }

  bool string(string_t& shard) override {
    if (!in_map_ || depth_ != 2) return other();
    // An index may come from anyone, and must not lead to files outside its folder.
    if (shard.empty() || shard.find_first_of(std::string_view("/\\:\0", 4)) != string_t::npos) {
      return refuse("the shard \"", shard, "\" is not the name of a file beside the index");
    }
    add_(state_, key_.data(), std::ssize(key_), shard.c_str());
    return true;
  }

  bool start_object(std::size_t /*count*/) override {
    const bool starts_map = in_map_ && depth_ == 1;
    has_map_ = has_map_ || starts_map;
    return (starts_map || other()) && enter();
  }

  bool start_array(std::size_t /*count*/) override { return other() && enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool null() override { return other(); }
  bool boolean(bool /*value*/) override { return other(); }
  bool number_integer(number_integer_t /*value*/) override { return other(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return other(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return other(); }
  bool binary(binary_t& /*value*/) override { return other(); }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    return refuse("it is not JSON in UTF-8: ", message.substr(message.find(' ') + 1));
  }

 private:
  static constexpr int most_depth = 64;

  template <class... Pieces>
  bool refuse(const Pieces&... pieces) {
    outcome_ = refusal(ErrorCode::bad_format, pieces...);
    return false;
  }

  bool other() { return !in_map_ || refuse("\"weight_map\" must give a file's name for each key; see \"", key_, "\""); }
  bool enter() { return ++depth_ <= most_depth || refuse("it is nested more than ", most_depth, " deep"); }

  bool leave() {
    --depth_;
    return true;
  }

  void* state_;
  Add add_;
  Outcome outcome_;
  std::string key_;
  int depth_ = 0;
  bool in_map_ = false;
  bool has_map_ = false;
};

Outcome read_index(const char* json, Index size, void* state, Add add) {
  IndexReader reader(state, add);
  nlohmann::json::sax_parse(json, json + size, &reader);
  return reader.outcome();
}

#else

Outcome read_index(const char* /*json*/, Index /*size*/, void* /*state*/, Add /*add*/) {
  return {ErrorCode::unsupported, "sharded files need weft::weft built with nlohmann-json (nlohmann-json3-dev)"};
}

#endif

}  // namespace

inline namespace WEFT_RELEASE {

Outcome read_shard_index(const std::byte* json, Index size, void* state, Add add) noexcept {
  return without_throwing([&] { return read_index(reinterpret_cast<const char*>(json), size, state, add); });
}

}  // namespace WEFT_RELEASE
}  // namespace weft::detail::files
