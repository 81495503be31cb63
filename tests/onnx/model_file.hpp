// Reads an ONNX file by the field numbers of onnx.proto, and says what is wrong with its structure.
#pragma once

#include <filesystem>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <set>
#include <string>
#include <vector>

#include "read_file.hpp"

namespace weft::test {

// A protocol buffer's fields, by number.
class Message {
 public:
  explicit Message(const std::string& bytes) {
    for (protozero::pbf_reader reader(bytes); reader.next();) {
      const std::uint32_t field = reader.tag();
      switch (reader.wire_type()) {
        case protozero::pbf_wire_type::varint: numbers_[field].push_back(reader.get_int64()); break;
        case protozero::pbf_wire_type::length_delimited: texts_[field].push_back(reader.get_string()); break;
        default: reader.skip();
      }
    }
  }

  std::vector<std::int64_t> numbers(std::uint32_t field) const { return all(numbers_, field); }
  std::vector<std::string> texts(std::uint32_t field) const { return all(texts_, field); }
  std::int64_t number(std::uint32_t field) const { return numbers_.contains(field) ? numbers_.at(field).back() : 0; }
  std::string text(std::uint32_t field) const { return texts_.contains(field) ? texts_.at(field).back() : ""; }
  Message message(std::uint32_t field) const { return Message(texts_.at(field).back()); }

  std::vector<Message> messages(std::uint32_t field) const {
    const std::vector<std::string> bytes = texts(field);
    return {bytes.begin(), bytes.end()};
  }

  // Of a list of keys and values.
  std::map<std::string, std::string> entries(std::uint32_t field) const {
    std::map<std::string, std::string> found;
    for (const Message& entry : messages(field)) found[entry.text(1)] = entry.text(2);
    return found;
  }

 private:
  template <class T>
  static std::vector<T> all(const std::map<std::uint32_t, std::vector<T>>& fields, std::uint32_t field) {
    return fields.contains(field) ? fields.at(field) : std::vector<T>();
  }

  std::map<std::uint32_t, std::vector<std::int64_t>> numbers_;
  std::map<std::uint32_t, std::vector<std::string>> texts_;
};

inline std::string text_of_file(const std::string& path) {
  const std::vector<std::byte> bytes = detail::read_file(path).value();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class OnnxFile {
 public:
  explicit OnnxFile(const std::string& path) {
    const Message model(text_of_file(path));
    opset = model.message(8).number(2);
    metadata = model.entries(14);
    if (model.number(1) < 8) faults.emplace_back("the IR version is too old for the opset");
    const Message graph = model.message(7);
    for (const Message& input : graph.messages(11)) inputs.push_back(port(input)), define(input.text(1));
    for (const Message& tensor : graph.messages(5)) read_weight(tensor, std::filesystem::path(path).parent_path());
    for (const Message& node : graph.messages(1)) {
      ++operators[node.text(4)];
      for (const std::string& input : node.texts(1)) use(input);
      for (const std::string& output : node.texts(2)) define(output);
    }
    for (const Message& output : graph.messages(12)) outputs.push_back(port(output)), use(output.text(1));
    for (const auto& weight : weights) {
      if (!used_.contains(weight.first)) faults.push_back(weight.first + " is not used");
    }
  }

  std::int64_t opset;
  std::vector<std::string> inputs, outputs;              // as "image[batch,1,12,12]"
  std::map<std::string, std::string> weights, metadata;  // the bytes of each weight, wherever they lie
  std::map<std::string, int> operators;
  std::vector<std::string> faults;

 private:
  static std::string port(const Message& value) {
    std::string axes;
    for (const Message& axis : value.message(2).message(1).message(2).messages(1)) {
      axes += (axes.empty() ? "" : ",") + (axis.text(2).empty() ? std::to_string(axis.number(1)) : axis.text(2));
    }
    return value.text(1) + "[" + axes + "]";
  }

  void define(const std::string& name) {
    if (name.empty() || !defined_.insert(name).second) faults.push_back("'" + name + "' is not a new name");
  }

  void use(const std::string& name) {
    if (!name.empty() && !defined_.contains(name)) faults.push_back(name + " is used before it is made");
    used_.insert(name);
  }

  void read_weight(const Message& tensor, const std::filesystem::path& folder) {
    constexpr std::size_t element_sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
    const std::string name = tensor.text(8);
    define(name);
    std::string& bytes = weights[name] = tensor.text(9);
    if (auto place = tensor.entries(13); tensor.number(14) == 1) {
      bytes = text_of_file((folder / place["location"]).string())
                  .substr(std::stoul(place["offset"]), std::stoul(place["length"]));
    }
    std::size_t size = element_sizes[tensor.number(2)];
    for (const std::int64_t extent : tensor.numbers(1)) size *= static_cast<std::size_t>(extent);
    if (bytes.size() != size) faults.push_back(name + " has the wrong number of bytes");
  }

  std::set<std::string> defined_, used_;
};

}  // namespace weft::test
