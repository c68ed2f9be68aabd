// Scripts that complete commands and flags, made from the parser itself so that they cannot differ.
#include "cli/flags/flag_kinds.h"

namespace headway::cli {
namespace {

struct Offer {
  std::string word;
  std::string help;
};

// What may follow the words of one command.
struct Offers {
  std::string command;  // such as "headway search par"
  std::vector<Offer> commands{};
  std::vector<Offer> flags{};
};

void gather_offers(const CLI::App& app, const std::string& command, std::vector<Offers>& all) {
  Offers own{command};
  for (const CLI::App* const part : app.get_subcommands(nullptr)) {
    if (part->get_group().empty()) continue;
    own.commands.push_back({part->get_name(), part->get_description()});
    gather_offers(*part, command + " " + part->get_name(), all);
  }
  for (const CLI::Option* const option : app.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames())
      own.flags.push_back({"--" + name, option->get_description()});
  }
  all.push_back(std::move(own));
}

std::string spaced(const std::vector<Offer>& offers) {
  std::vector<std::string> words(offers.size());
  std::ranges::transform(offers, words.begin(), &Offer::word);
  return join(words, " ");
}

// Where nothing is offered, the shell completes the names of files.
std::string bash_script(const std::vector<Offers>& all) {
  std::string cases;
  for (const Offers& offers : all) {
    cases += fmt::format("    '{} '*) commands='{}' flags='{}' ;;\n", offers.command,
                         spaced(offers.commands), spaced(offers.flags));
  }
  return fmt::format(R"script(_headway() {{
  local commands flags word=${{COMP_WORDS[COMP_CWORD]}}
  case "headway ${{COMP_WORDS[*]:1:$((COMP_CWORD - 1))}} " in
{}  esac
  [[ $word == -* ]] && commands=$flags
  COMPREPLY=($(compgen -W "$commands" -- "$word"))
}}
complete -o default -F _headway headway
)script",
                     cases);
}

std::string fish_script(const std::vector<Offers>& all) {
  std::string script = R"script(function __headway_has
    string match -qr -- "^headway $argv[1]" (string join ' ' -- headway (commandline -opc)[2..] '')
end
)script";
  for (const Offers& offers : all) {
    const std::string after = (offers.command + " ").substr(std::string_view("headway ").size());
    const auto add = [&](const std::string& what, const Offer& offer) {
      script += fmt::format("complete -c headway -n '__headway_has \"{}{}\"' {} -d '{}'\n", after,
                            offers.commands.empty() ? "" : "\\$", what,
                            replace_all(offer.help, "'", "\\'"));
    };
    for (const Offer& offer : offers.commands) add("-f -a " + offer.word, offer);
    for (const Offer& offer : offers.flags) add("-l " + offer.word.substr(2), offer);
  }
  return script;
}

}  // namespace

void add_completion_command(CLI::App& app, std::string& script) {
  CLI::App& command = *app.add_subcommand("completion", "Print a script that completes commands");
  command.footer("Example:\n  source <(headway completion bash)");
  const CLI::Option* const shell = command.add_option("SHELL", "bash, zsh or fish")
                                       ->type_name("")
                                       ->check(CLI::IsMember({"bash", "zsh", "fish"}))
                                       ->required();
  command.final_callback([&app, &script, shell] {
    std::vector<Offers> all;
    gather_offers(app, "headway", all);
    const auto name = shell->as<std::string>();
    if (name == "zsh") script = "autoload -U +X bashcompinit && bashcompinit\n";
    script += name == "fish" ? fish_script(all) : bash_script(all);
  });
}

}  // namespace headway::cli
