(** Soundness of the generator: if its goals are contradictory, each action of each run fits one of its
    descriptions ([describe_sound]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.Generator.
Import ListNotations.
Local Open Scope Z_scope.

Definition store_of (r : registers) (ghost : positive -> Z) : store :=
  fun k => match k with xO x => get r x | xI g => ghost g | xH => 0 end.

Definition both_states (now before : store) (trips : Z) : positive -> Z :=
  fun x => match x with xO k => now k | xI k => before k | xH => trips end.

Section Soundness.
  Variable c : context.
  Variable update : stmt -> positive -> option expr.

  Definition advance (ghost : positive -> Z) (m : transition) : positive -> Z :=
    fun g => match update (doing m) g with
             | Some e => eval c (both_states (store_of (on_exit m) ghost) (store_of (on_entry m) ghost) 0) e
             | None => ghost g
             end.

  (** The ghosts after these transitions. *)
  Definition ghosts (log : list transition) : positive -> Z := fold_left advance log (fun _ => 0).

  Lemma ghosts_last log m : ghosts (log ++ [m]) = advance (ghosts log) m.
  Proof. apply fold_left_app. Qed.

  (** [d] describes the transition [m], which came after [past]. *)
  Record describes (d : description) (v : valuation) (past : list transition) (m : transition) : Prop := {
    same_statement : statement d = doing m;
    facts_hold : Forall (holds c v) (facts (later d));
    earlier_right : denotes c v (earlier d) (store_of (on_entry m) (ghosts past));
    later_right : denotes c v (known (later d)) (store_of (on_exit m) (ghosts (past ++ [m])))
  }.

  Definition described (ds : list description) (past log : list transition) : Prop :=
    forall first m rest, log = first ++ m :: rest -> exists d v, In d ds /\ describes d v (past ++ first) m.

  Definition refuted (g : goal) : Prop := forall v, ~ Forall (holds c v) g.

  Lemma described_nil ds past : described ds past [].
  Proof. intros first m rest. destruct first; discriminate. Qed.

  Lemma described_more ds ds' past log : incl ds ds' -> described ds past log -> described ds' past log.
  Proof. intros Incl H first m rest (d & v & Found & Fits)%H. eauto. Qed.

  Lemma described_app ds l : forall past l',
    described ds past l -> described ds (past ++ l) l' -> described ds past (l ++ l').
  Proof.
    induction l as [| a l IH]; intros past l' First Second; [now rewrite app_nil_r in Second|].
    intros [| b first] m rest [= <- E]; [now apply (First [] a l)|].
    change (a :: first) with ([a] ++ first). rewrite app_assoc. apply (IH _ l') with rest; auto.
    - intros first' m' rest' ->. rewrite <- app_assoc. now apply (First (a :: first') m' rest').
    - now rewrite <- app_assoc.
  Qed.

  (** * Terms *)

  Lemma term_of_eval v now r ghost e t :
    denotes c v now (store_of r ghost) -> term_of now e = Some t -> eval c v t = eval c (get r) e.
  Proof. intros H. apply substitute_eval. intros x. apply (H x~0%positive). Qed.

  Lemma two_states_eval v now before trips s s0 e t :
    denotes c v now s -> denotes c v before s0 -> two_states now before trips e = Some t ->
    eval c v t = eval c (both_states s s0 (eval c v trips)) e.
  Proof. intros Now Before. apply substitute_eval. intros [k|k|] u; simpl; auto. now intros [= <-]. Qed.

  Lemma suppose_sound n v K r ghost e :
    holds c (get r) e -> explains c n v K (store_of r ghost) -> explains c n v (suppose e K) (store_of r ghost).
  Proof.
    intros Holds (w & Le & Agree & H). exists w. unfold suppose. rewrite unused_learn. repeat apply conj; auto.
    apply learn_sound; [assumption|]. intros f u Term [_ Terms]%H. unfold holds.
    now rewrite (term_of_eval _ _ _ _ _ _ Terms Term).
  Qed.

  Lemma set_sound v K r ghost x value term :
    matches c v K (store_of r ghost) ->
    (forall e w, term = Some e -> agree (unused K) v w -> eval c w e = value) ->
    explains c (unused K) v (assign x term K) (store_of (set r x value) ghost).
  Proof.
    intros H Term. apply (assign_sound _ _ _ _ _ _ _ H); simpl.
    - intros [g|y|] Other; simpl; auto. rewrite get_set. destruct (Pos.eqb_spec y x); congruence.
    - now rewrite get_set, Pos.eqb_refl.
  Qed.

  Lemma arbitrary_sound v K r ghost x bits value :
    matches c v K (store_of r ghost) -> fits bits value = true ->
    explains c (unused K) v (arbitrary x bits K) (store_of (set r x value) ghost).
  Proof.
    intros H Fits. apply suppose_sound; [| now apply set_sound].
    unfold holds. cbn [eval apply_binary]. rewrite get_set, Pos.eqb_refl, !truth_b2z. now apply b2z_nonzero.
  Qed.

  (** * Results *)

  Definition ends_in (n : positive) (v : valuation) (ending : option symbolic_state) (s : store) : Prop :=
    exists K, ending = Some K /\ explains c n v K s.

  Definition reaches (n : positive) (v : valuation) (r : result) (o : outcome) (ghost : positive -> Z) : Prop :=
    match o with
    | Ends regs => ends_in n v (onward r) (store_of regs ghost)
    | Exits name regs => exists K, In (name, K) (exits r) /\ explains c n v K (store_of regs ghost)
    | Stops => True
    end.

  Definition accounts (n : positive) (v : valuation) (r : result) (past log : list transition) (o : outcome) :
    Prop :=
    described (steps r) past log /\ reaches n v r o (ghosts (past ++ log)).

  (** [run] accounts for all that [behaves] allows. *)
  Definition simulates (run : symbolic_state -> result) (behaves : registers -> list transition -> outcome -> Prop) :
    Prop :=
    forall K regs log o past n v, behaves regs log o -> Forall refuted (goals (run K)) ->
      explains c n v K (store_of regs (ghosts past)) -> accounts n v (run K) past log o.

  Lemma accounts_silent n v K regs past :
    explains c n v K (store_of regs (ghosts past)) -> accounts n v (go_on K) past [] (Ends regs).
  Proof. split; [apply described_nil | rewrite app_nil_r; now exists K]. Qed.

  Lemma merge_any_sound n v A B s : ends_in n v A s \/ ends_in n v B s -> ends_in n v (merge_any A B) s.
  Proof.
    intros [(K & -> & H) | (K & -> & H)]; [destruct B | destruct A]; eexists; (split; [reflexivity|]); auto.
    - now apply (merge_sound c true).
    - now apply (merge_sound c false).
  Qed.

  Lemma accounts_within n v r r' past log o :
    accounts n v r past log o -> incl (steps r) (steps r') -> incl (exits r) (exits r') ->
    (is_ending o = true -> forall s, ends_in n v (onward r) s -> ends_in n v (onward r') s) ->
    accounts n v r' past log o.
  Proof.
    intros [Steps Reaches] MoreSteps MoreExits Onward. split; [eauto using described_more|].
    destruct o; simpl in *; auto. destruct Reaches as (K & Found & H). eauto.
  Qed.

  Lemma accounts_app n v r past l l' o :
    described (steps r) past l -> accounts n v r (past ++ l) l' o -> accounts n v r past (l ++ l') o.
  Proof. intros First [Second Reaches]. split; [now apply described_app | now rewrite app_assoc]. Qed.

  Lemma and_then_goals a rest : Forall refuted (goals (and_then a rest)) ->
    Forall refuted (goals a) /\ forall K, onward a = Some K -> Forall refuted (goals (rest K)).
  Proof.
    unfold and_then. destruct (onward a); simpl; [intros []%Forall_app|]; split; auto; congruence.
  Qed.

  Lemma and_then_first n v a rest past log o :
    accounts n v a past log o -> is_ending o = false -> accounts n v (and_then a rest) past log o.
  Proof.
    intros H Off. unfold and_then. destruct (onward a); [| assumption].
    apply (accounts_within _ _ _ _ _ _ _ H); simpl; auto using incl_appl, incl_refl. congruence.
  Qed.

  Lemma and_then_both n v a rest past l l' regs o :
    accounts n v a past l (Ends regs) ->
    (forall K, onward a = Some K -> explains c n v K (store_of regs (ghosts (past ++ l))) ->
       accounts n v (rest K) (past ++ l) l' o) ->
    accounts n v (and_then a rest) past (l ++ l') o.
  Proof.
    intros (Steps & K & Onward & H) Rest. unfold and_then. rewrite Onward. apply accounts_app.
    - eapply described_more; [| eassumption]. apply incl_appl, incl_refl.
    - apply (accounts_within _ _ _ _ _ _ _ (Rest K Onward H)); simpl; auto using incl_appr, incl_refl.
  Qed.

  Lemma catch_sound n v name r past log o :
    accounts n v r past log o -> accounts n v (catch name r) past log (caught name o).
  Proof.
    intros [Steps Reaches]. split; [assumption|].
    assert (Merged : forall (l : list (positive * symbolic_state)) s,
      ends_in n v (onward r) s \/ (exists exit, In exit l /\ explains c n v (snd exit) s) ->
      ends_in n v (fold_right (fun exit => merge_any (Some (snd exit))) (onward r) l) s).
    { induction l as [| exit l IH]; intros s [H | (found & Found & H)]; try easy; apply merge_any_sound; auto.
      destruct Found as [-> | Found]; [left; now exists (snd found) | eauto 6]. }
    destruct o as [regs | other regs |]; [now apply Merged; left | | exact I].
    destruct Reaches as (K & Found & H). unfold caught. destruct (Pos.eqb other name) eqn:Here.
    - apply Merged. right. exists (other, K). now rewrite filter_In.
    - exists K. simpl. rewrite filter_In. simpl. now rewrite Here.
  Qed.

  (** * Actions *)

  Lemma act_sound n v K K' past m :
    explains c n v K (store_of (on_entry m) (ghosts past)) ->
    (forall w, matches c w K (store_of (on_entry m) (ghosts past)) ->
       explains c (unused K) w K' (store_of (on_exit m) (ghosts past))) ->
    accounts n v (act update (doing m) K K') past [m] (Ends (on_exit m)).
  Proof.
    intros (v0 & Le0 & Agree0 & Before) Effect. destruct (Effect _ Before) as (v1 & Le1 & Agree1 & After).
    apply (settled_later _ _ _ _ _ Le1 Agree1) in Before.
    assert (Haunted : explains c (unused K') v1 (update_ghosts update (doing m) (known K) K')
                        (store_of (on_exit m) (ghosts (past ++ [m])))).
    { apply revise_sound. intros w Agree. destruct (After w Agree) as [Facts Terms].
      split; [assumption|]. rewrite ghosts_last. intros [g|x|] e Found; try apply (Terms _ _ Found).
      simpl. unfold advance. destruct (update (doing m) g) as [change|]; [| apply (Terms _ _ Found)].
      destruct (two_states _ _ _ change) eqn:Term; [| exact I].
      apply (two_states_eval _ _ _ _ _ _ _ _ Terms (proj2 (Before w Agree)) Term). }
    split.
    - intros [| ? []] m' rest E; try discriminate. injection E as <- _. rewrite app_nil_r.
      destruct Haunted as (w & _ & Agree & H). destruct (H w (agree_refl _ _)), (Before w Agree).
      eexists _, w. split; [now left | now split].
    - eexists. split; [reflexivity|]. eauto using explains_trans.
  Qed.

  Lemma register_effect_sound s value a regs regs' v K ghost :
    is_memory_operation s = true -> step c (State [Do s] regs) value = Some (Some a, State [] regs') ->
    matches c v K (store_of regs ghost) -> explains c (unused K) v (register_effect s K) (store_of regs' ghost).
  Proof.
    intros Memory Step H. destruct s; try discriminate; unfold step in Step; cbn [todo values] in Step;
      try destruct (fits _ value) eqn:Fits; try discriminate; injection Step as _ <-;
      first [now apply arbitrary_sound | now apply explains_now].
  Qed.

  (** * Loops *)

  Lemma learn_all_sound K reference trips l v s s0 value :
    matches c v K s -> settled (unused K) v (fun w => denotes c w reference s0 /\ eval c w trips = value) ->
    Forall (holds c (both_states s s0 value)) l ->
    unused (learn_all l reference trips K) = unused K /\ matches c v (learn_all l reference trips K) s.
  Proof.
    intros H Reference. unfold learn_all. induction 1 as [| invariant l Holds _ [Unused IH]]; [auto|]. simpl.
    rewrite unused_learn. split; [assumption|]. apply learn_sound; [assumption|]. rewrite Unused.
    intros f w Term Later. destruct (Reference w Later) as [Before <-]. unfold holds.
    now rewrite (two_states_eval _ _ _ _ _ _ _ _ (proj2 (H w Later)) Before Term).
  Qed.

  Section Trip.
    Variables (hint : loop_hint) (entry : symbolic_state) (v : valuation) (s0 : store).
    Hypothesis entered : matches c v entry s0.

    Definition at_loop_head (trips : Z) (s : store) : Prop :=
      0 <= trips /\ Forall (holds c (both_states s s0 trips)) (invariants hint) /\
      forall k e, PositiveMap.find k (known entry) = Some e -> changes hint k = false -> s k = s0 k.

    Definition counted (trips : Z) : valuation := extend v (unused entry) trips.

    Lemma counted_later trips w : agree (Pos.succ (unused entry)) (counted trips) w ->
      true_of c entry s0 w /\ w (unused entry) = trips.
    Proof.
      intros Agree. split.
      - apply entered. eapply agree_trans; [| apply agree_extend, Pos.le_refl | eassumption]. lia.
      - rewrite <- Agree by lia. unfold counted, extend. now rewrite Pos.eqb_refl.
    Qed.

    Lemma uncounted trips K s :
      explains c (Pos.succ (unused entry)) (counted trips) K s -> explains c (unused entry) v K s.
    Proof. apply explains_trans; [lia | apply agree_extend, Pos.le_refl]. Qed.

    Lemma any_trip_sound trips s :
      at_loop_head trips s -> explains c (Pos.succ (unused entry)) (counted trips) (any_trip hint entry) s.
    Proof.
      intros (Counts & Invariants & Rest). unfold any_trip. set (blank := revise _ _).
      assert (Blank : explains c (Pos.succ (unused entry)) (counted trips) blank s).
      { apply (revise_sound c _ _ (learn (Some _) (reserve entry))).
        intros w [[Facts Terms] Trips]%counted_later. split.
        - constructor; [| assumption]. apply b2z_nonzero, Z.leb_le. simpl. lia.
        - intros k e Found. destruct (changes hint k) eqn:Changes; [exact I|]. erewrite Rest; eauto. }
      destruct Blank as (w & Le & Agree & Blank). exists w.
      destruct (learn_all_sound blank (known entry) (Var (unused entry)) (invariants hint) w s s0 trips)
        as [-> H]; auto.
      intros u Later. destruct (counted_later trips u) as [[_ Before] Trips]; eauto using agree_trans.
    Qed.
  End Trip.

  Section Loop.
    Variables (hint : loop_hint) (entry : symbolic_state) (v : valuation) (s0 : store).
    Hypothesis entered : matches c v entry s0.

    Local Notation at_loop_head := (at_loop_head hint entry s0).

    Lemma restate_sound K trips s :
      at_loop_head trips s -> explains c (unused entry) v K s ->
        explains c (unused entry) v (restate hint entry K) s.
    Proof.
      intros (Counts & Invariants & _) (w & Le & Agree & H). unfold restate. set (renaming := LoopHint _ _ _ _).
      destruct (any_trip_sound renaming K w s H trips s) as (u & Le' & Agree' & Renamed).
      { repeat split; [assumption|]. apply Forall_map, Forall_forall. intros k _. now apply holds_eq. }
      destruct (learn_all_sound _ (known entry) (Var (unused K)) (invariants hint) u s s0 trips Renamed)
        as [Unused Learnt];
        [| assumption |].
      - intros x Later. assert (Counted : agree (Pos.succ (unused K)) (counted K w trips) x)
          by eauto using agree_trans.
        split; [| eapply counted_later; eassumption]. apply entered, (agree_trans _ _ _ _ _ Le Agree).
        eapply agree_trans; [| apply agree_extend, Pos.le_refl | exact Counted]. lia.
      - apply (explains_trans _ _ _ _ _ _ _ Le Agree), (uncounted _ _ trips). exists u. rewrite Unused. auto.
    Qed.

    Lemma establish_sound K trips w s :
      Forall refuted (establish hint entry K trips) -> true_of c K s w -> true_of c entry s0 w ->
      Forall (holds c (both_states s s0 (eval c w trips))) (invariants hint).
    Proof.
      intros Goals [Facts Terms] [_ Before]. revert Goals. unfold establish. rewrite Forall_map.
      apply Forall_impl. intros invariant Goal Fails.
      apply (Goal w). destruct (two_states _ _ _ invariant) eqn:Term; [constructor|]; auto.
      apply holds_negation. unfold holds. now rewrite (two_states_eval _ _ _ _ _ _ _ _ Terms Before Term).
    Qed.

    Lemma preserve_sound back trips s :
      Forall refuted (preserve hint entry back) -> 0 <= trips ->
      ends_in (Pos.succ (unused entry)) (counted entry v trips) back s -> at_loop_head (trips + 1) s.
    Proof.
      intros Goals Counts (K & -> & w & _ & [Entry Trips]%(counted_later _ _ _ entered) & H).
      specialize (H w (agree_refl _ _)).
      simpl in Goals. destruct (leaves_the_rest hint entry K) eqn:Rest; [| now destruct (Forall_inv Goals w)].
      repeat split; [lia | rewrite <- Trips; exact (establish_sound _ _ _ _ Goals H Entry) |].
      intros k e Found Stays. unfold leaves_the_rest in Rest. rewrite forallb_forall in Rest.
      specialize (Rest _ (PositiveMap.elements_correct _ _ Found)). simpl in Rest. rewrite Stays in Rest.
      destruct (PositiveMap.find k (known K)) eqn:Now; [apply expr_eqb_eq in Rest as <- | discriminate].
      now rewrite <- (proj2 H _ _ Now), <- (proj2 Entry _ _ Found).
    Qed.

    Lemma trips_sound inner trip :
      simulates trip (performs c inner) -> Forall refuted (goals (repeat_body hint trip entry)) ->
      forall regs log o, performs c (Loop inner) regs log o -> forall past trips,
      at_loop_head trips (store_of regs (ghosts past)) ->
      explains c (unused entry) v (first_or_next entry (onward (trip (any_trip hint entry))))
        (store_of regs (ghosts past)) ->
      accounts (unused entry) v (repeat_body hint trip entry) past log o.
    Proof.
      intros Trip Goals. set (any := any_trip hint entry). set (linked := first_or_next _ _).
      pose (top := if looks_back hint then restate hint entry linked else any).
      set (whole := repeat_body _ _ _) in *.
      assert (Parts : steps whole = steps (trip top) /\ exits whole = exits (trip top) /\
        Forall refuted (goals (trip top)) /\ Forall refuted (goals (trip any)) /\
        Forall refuted (preserve hint entry (onward (trip any)))).
      { subst whole top. unfold repeat_body in *.
        destruct (looks_back hint); simpl in *; rewrite !Forall_app in Goals; tauto. }
      destruct Parts as (Steps & Exits & TopGoals & AnyGoals & Preserved).
      assert (Top : forall regs log o past trips, performs c inner regs log o ->
        at_loop_head trips (store_of regs (ghosts past)) ->
          explains c (unused entry) v linked (store_of regs (ghosts past)) ->
        accounts (unused entry) v (trip top) past log o).
      { intros regs log o past trips Inner AtHead Linked. apply (Trip _ _ _ _ _ _ _ Inner TopGoals).
        unfold top. destruct (looks_back hint); eauto using uncounted, any_trip_sound, restate_sound. }
      intros regs log o Runs. remember (Loop inner) as loop eqn:E.
      induction Runs as [| | | | | | | | | | | ? regs regs' l l' o Inner _ _ IH | ? regs l o Inner _ Off | | | |];
        try discriminate; try (now subst); intros past trips AtHead Linked.
      - split; [apply described_nil | exact I].
      - injection E as ->. destruct
          (Trip _ _ _ _ _ _ _ Inner AnyGoals (any_trip_sound _ _ _ _ entered _ _ AtHead)) as [_ Back].
        apply accounts_app; [rewrite Steps; eapply Top; eassumption|]. apply (IH eq_refl _ (trips + 1)).
        + apply (preserve_sound _ _ _ Preserved); [apply AtHead | exact Back].
        + destruct Back as (K & Onward & H). subst linked. fold any. rewrite Onward.
          apply (merge_sound c false). eapply uncounted, H.
      - injection E as ->. eapply accounts_within; [eapply Top; eassumption | | | congruence];
          rewrite ?Steps, ?Exits; apply incl_refl.
    Qed.
  End Loop.

  Lemma accounts_earlier n m v w r past log o :
    (n <= m)%positive -> agree n v w -> accounts m w r past log o -> accounts n v r past log o.
  Proof.
    intros Le Agree [Steps Reaches]. split; [assumption|].
    destruct o; [| | exact I]; destruct Reaches as (K & Found & H); exists K; eauto using explains_trans.
  Qed.

  Lemma repeat_body_sound hint inner trip :
    simulates trip (performs c inner) -> simulates (repeat_body hint trip) (performs c (Loop inner)).
  Proof.
    intros Trip K regs log o past n v Runs Goals (w & Le & Agree & H).
    apply (accounts_earlier _ _ _ _ _ _ _ _ Le Agree), (trips_sound _ _ _ _ H _ _ Trip Goals _ _ _ Runs _ 0).
    - repeat split; [lia|]. pose proof (H w (agree_refl _ _)) as Entry.
      apply (establish_sound hint K _ K (Const 0) w); auto.
      unfold repeat_body in Goals.
      destruct (looks_back hint); simpl in Goals; rewrite !Forall_app in Goals; tauto.
    - destruct (onward _); [apply (merge_sound c true)|]; now apply explains_now.
  Qed.

  (** * Statements *)

  Lemma execute_sound s : forall hints, simulates (execute update s hints) (performs c s).
  Proof.
    induction s as [| a IHa b IHb | | | | | | | | | e yes IHyes no IHno | inner IH | name inner IH | | | |];
      intros hints;
      try (apply repeat_body_sound, IH); intros K regs log ending past n v Runs Goals H;
      inversion Runs; subst; try discriminate; try (split; [apply described_nil | exact I]); cbn [execute] in *;
      try (apply (act_sound _ _ _ _ _ (Transition _ _ _ _) H); intros w; eapply register_effect_sound; eassumption).
    - now apply accounts_silent.
    - apply and_then_goals in Goals as [First Second].
      eapply and_then_both; [eapply IHa | intros K' Onward; eapply IHb]; eauto.
    - apply and_then_goals in Goals as [First _]. apply and_then_first; [eapply IHa|]; eassumption.
    - apply accounts_silent, (explains_then _ _ _ _ _ _ _ H). intros w Matches. apply set_sound; [assumption|].
      intros t u Term [_ Terms]%Matches. eapply term_of_eval; eassumption.
    - apply accounts_silent, (explains_then _ _ _ _ _ _ _ H). auto using arbitrary_sound.
    - apply accounts_silent, suppose_sound; [now apply truth_spec | assumption].
    - apply and_then_first; [split; [| exact I] | reflexivity].
      apply (act_sound _ _ _ _ _ (arriving c regs _ _ _ _ _ _) H). intros w. apply explains_now.
    - apply (and_then_both _ _ _ _ _ [_] [_] regs).
      + apply (act_sound _ _ _ _ _ (arriving c regs _ _ _ _ _ _) H). intros w. apply explains_now.
      + intros K' _ Arrived. apply (act_sound _ _ _ _ _ (leaving regs _ _) Arrived).
        destruct x; simpl; intros w Matches; [now apply set_sound | now apply explains_now].
    - apply Forall_app in Goals as [Yes No]. destruct (truth (eval c (get regs) e)) eqn:Test.
      + eapply accounts_within; [eapply IHyes; [eassumption | exact Yes |] | ..];
          simpl; auto using incl_appl, incl_refl, merge_any_sound.
        apply suppose_sound; [now apply truth_spec | assumption].
      + eapply accounts_within; [eapply IHno; [eassumption | exact No |] | ..];
          simpl; auto using incl_appr, incl_refl, merge_any_sound.
        apply suppose_sound; [| assumption]. apply holds_negation. intros Holds%truth_spec. congruence.
    - eapply catch_sound, IH; eassumption.
    - split; [apply described_nil|]. rewrite app_nil_r. exists K. simpl. auto.
    - split; [| exact I]. apply (act_sound _ _ K K _ (Transition Return Returned regs regs) H). intros w.
      apply explains_now.
    - split; [| exact I]. apply (act_sound _ _ K K _ (Transition (Fail s) (Failed s) regs regs) H). intros w.
      apply explains_now.
  Qed.

  Lemma zeroes_sound followed v : denotes c v (zeroes followed) (store_of (PositiveMap.empty Z) (ghosts [])).
  Proof.
    intros k e. replace (store_of _ _ k) with 0
      by (destruct k; simpl; unfold get; now rewrite ?PositiveMap.gempty).
    induction followed as [| other l IH]; simpl; [now rewrite PositiveMap.gempty|].
    destruct (Pos.eq_dec k other) as [->|];
      [rewrite PositiveMap.gss; now intros [= <-] | now rewrite PositiveMap.gso].
  Qed.

  Lemma returning_stops program hints K : onward (execute update (Seq program Return) hints K) = None.
  Proof. cbn [execute]. unfold and_then. now destruct (onward (execute update program hints K)) eqn:Onward. Qed.

  Theorem describe_sound program followed hints actions log :
    is_log c program actions log -> Forall refuted (goals (describe update program followed hints)) ->
    map performed log = actions /\ described (steps (describe update program followed hints)) [] log.
  Proof.
    intros (o & rest & <- & Runs & Rest). unfold describe. cbn [goals steps]. intros Goals.
    destruct (exits _) eqn:Exits in Goals; [| now destruct (Forall_inv Goals (fun _ => 0))].
    destruct (execute_sound _ _ _ _ _ _ [] 1%positive (fun _ => 0) Runs Goals) as [Steps Reaches].
    { apply (explains_now c _ (SymbolicState 1 _ [])). intros w _. split; [constructor | apply zeroes_sound]. }
    rewrite Rest, app_nil_r; [auto|]. destruct o; [| | reflexivity]; destruct Reaches as (K & Found & _).
    - now rewrite returning_stops in Found.
    - now rewrite Exits in Found.
  Qed.
End Soundness.
