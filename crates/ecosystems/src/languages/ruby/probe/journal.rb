# frozen_string_literal: true

module Donegate
  ROOT, REPORTS = File.read("#{__dir__}/places", encoding: "UTF-8").split("\0")
  FILTER = Dir["#{__dir__}/filter"].flat_map { |it| File.read(it, encoding: "UTF-8").split("\n") }
  # A test may fork, and its child may run on.
  PID = $$
  # Tests may replace the method, and change the folder.
  EXPAND = File.method(:expand_path)
  FOLDER = Dir.pwd
  # `latest.rb` and `inspector.rb` are source.
  NAMED_FOR_TESTS = /(?<![a-z])(mini|r)?(test|spec)(s|ing)?(?![a-z])/.freeze

  class << self
    # The path from the top of the repository, if it is one of the project's own files.
    #: (String?) -> String?
    def in_project(path)
      return if path.nil? || path.start_with?("<", "(", "-", "~")

      full = text(EXPAND.call(path, FOLDER))
      return if !full.start_with?("#{ROOT}/") || full.match?(%r{/(ruby/[\d.]+|bundler)/gems/})

      full.delete_prefix("#{ROOT}/")
    end

    #: (String) -> bool
    def wanted?(id)
      dotted = id.gsub(%r{::|/}, ".")
      parts = FILTER.map { |it| it.delete_prefix("./") }
      parts.empty? || parts.any? { |it| id.include?(it) || dotted.include?(it) }
    end

    # The id and the file of a test that is a method.
    #: (Class, String, String) -> [String, String?]
    def name_method(owner, method, title)
      defined = owner.instance_method(method).source_location if owner.method_defined?(method)
      file = in_project(defined&.first)
      [[file, owner.name, title].compact.map { |it| text(it) }.join("::"), file]
    end

    #: (untyped) -> String
    def text(value)
      value.to_s.dup.force_encoding("UTF-8").scrub
    end
  end

  # One start of a test runner, written as JSON lines while it happens.
  class Journal
    @all = []
    @unloaded = {}

    class << self
      # The runner that is loaded, and will start when the process ends.
      attr_accessor :expected #: String?
      # What each test file raised that could not be loaded.
      attr_reader :unloaded #: Hash[String, Exception]
      attr_reader :all #: Array[Journal]

      # `quitter` is the file that called `exit!`.
      #: (Exception?, String?) -> void
      def close_all(error, quitter)
        return unless $$ == PID

        error = nil if error.is_a?(SystemExit) || error.is_a?(SignalException)
        new(expected) if all.empty? && expected && (error || quitter || unloaded.any?)
        all.shift.close(error, quitter) until all.empty?
        self.expected = nil
      end
    end

    # Whether the runner came to its own end.
    attr_writer :finished #: bool
    # The files of the tests that have run.
    attr_reader :files #: Hash[String?, bool]

    #: (String) -> void
    def initialize(runner)
      name = format("%05d-%d.jsonl", Dir.children(REPORTS).size, $$)
      @file = File.open("#{REPORTS}/#{name}", "ab").tap { |it| it.sync = true }
      @controls = {}
      @files = {}
      @running = Hash.new(0)
      @finished = false
      @lock = Mutex.new
      @pid = $$
      Journal.all << self
      ENV["DONEGATE_INSIDE_TEST"] = "1"
      # What `Bundler.with_unbundled_env` goes back to.
      ::Bundler::ORIGINAL_ENV["DONEGATE_INSIDE_TEST"] = "1" if defined?(::Bundler::ORIGINAL_ENV)
      add(event: "start", runner: runner)
      Journal.unloaded.each { |file, raised| error(file, raised) }
    end

    #: ([String, String?]) -> void
    def began((id, file))
      @lock.synchronize { @running[id] += 1 }
      add(event: "began", id: id, file: file)
    end

    #: ([String, String?], String, String?, Array[String]?) -> void
    def test((id, file), outcome, message = nil, trace = nil)
      @lock.synchronize { @running[id] -= 1 }
      @files[file] = true
      at = places(trace).first if outcome == "failed"
      add(event: "test", id: id, file: file, outcome: outcome, message: message.to_s, location: at)
    end

    # With no file, it has stopped every test.
    #: (String?, Exception) -> void
    def error(file, raised)
      lines = ["#{raised.class}: #{Donegate.text(raised.message)}", *places(raised.backtrace)]
      add(event: "error", scope: file.to_s, file: file, message: lines.first(6).join("\n"))
    end

    #: (String, bool) -> void
    def control(name, held)
      return if [held, false].include?(@controls[name])

      add(event: "control", name: name, held: @controls[name] = held)
    end

    #: (Exception?, String?) -> void
    def close(raised, quitter)
      control("#{quitter} calls exit!", false) if quitter
      did_not_load = @running.empty? && !@finished && !quitter && (raised || Journal.unloaded.any?)
      error(nil, raised) if did_not_load && raised
      ran_all = @finished && @running.values.none?(&:positive?)
      add(event: "end", complete: did_not_load ? true : ran_all)
      @pid = nil
    end

    private

    #: (Array[String]?) -> Array[String]
    def places(trace)
      found = Array(trace).map { |it| Donegate.text(it).match(/\A(.+?):(\d+)/) }.compact
      found.map { |it| Donegate.in_project(it[1])&.+(":#{it[2]}") }.compact
    end

    #: (Hash[Symbol, String | bool | nil]) -> void
    def add(fields)
      pairs = fields.map { |key, value| %("#{key}":#{encode(value)}) }
      @file.write("{#{pairs.join(",")}}\n") if $$ == @pid
    end

    #: (String | bool | nil) -> String
    def encode(value)
      return value.nil? ? "null" : value.to_s unless value.is_a?(String)

      text = Donegate.text(value).gsub("#{ROOT}/", "")[0, 4000]
      %("#{text.gsub(/["\\\x00-\x1f]/) { |it| format('\u%04x', it.ord) }}")
    end
  end
end
