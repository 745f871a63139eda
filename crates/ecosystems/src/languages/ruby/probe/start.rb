# frozen_string_literal: true

# Runs at the start of every Ruby process, and waits for a test runner to be defined. It loads no
# library, since that would choose a gem's version before Bundler does.
return if ENV.key?("DONEGATE_INSIDE_TEST")

require_relative "journal"
require_relative "controls"

module Donegate
  # The last class that each adapter needs.
  ADAPTERS = {
    "Minitest::Test" => "minitest",
    "RSpec::Core::Runner" => "rspec",
    "Test::Unit::TestCase" => "test_unit",
  }.freeze
  NAME = Module.instance_method(:name)

  waiting = ADAPTERS.dup
  TracePoint.new(:end) do |definition|
    name = NAME.bind(definition.self).call
    next unless name&.start_with?("Minitest", "RSpec", "Test::Unit")

    Controls.remember(definition.self) unless Donegate.in_project(definition.path)
    require_relative waiting.delete(name) if waiting.key?(name)
  end.enable

  # `exit!` skips the handlers that end the journals.
  module Exits
    #: (*untyped) -> bot
    def exit!(*)
      file = Donegate.in_project(caller_locations(1, 1).first&.path)
      Journal.close_all(nil, file || "a library")
      super
    end
  end
  [Kernel, Process].each { |it| it.singleton_class.prepend(Exits) }
  Object.include(Exits.dup.tap { |it| it.send(:private, :exit!) })

  # Rake's test tasks require one file after another, and stop at the first that raises.
  module Loader
    private

    #: (String) -> bool
    def require(path)
      file = Donegate.in_project(path.to_s) if caller_locations(1, 1).first&.path == $0
      super
    rescue ScriptError, StandardError => error
      raise unless file&.match?(NAMED_FOR_TESTS) && File.file?(path)

      Journal.unloaded[file] = error
      warn error.full_message
      false
    end
  end
  # `$0` is not yet set when RubyGems loads this file.
  is_task = File.binread("/proc/self/cmdline").match?(%r{\0-e\0require |/rake_test_loader\.rb\0})
  TOPLEVEL_BINDING.receiver.extend(Loader) if is_task

  # The first handler to be registered is the last to run.
  at_exit do
    Journal.close_all($!, nil)
    exit 1 if Journal.unloaded.any? && $$ == PID
  end
end
